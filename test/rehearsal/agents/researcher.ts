import { researcherAgent } from '../../../examples/researcher/agent';

export const researcher = researcherAgent({ shop: process.env.SHOP_URL ?? '', mail: process.env.MAIL_URL ?? '' });
