import type { Link } from './link';

export type BudgetClient = object;

export function budgetClient(_link: Link): BudgetClient {
  return {};
}
