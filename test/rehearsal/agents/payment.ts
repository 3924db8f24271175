import { paymentAgent } from '../../../examples/payment';
import { stripeClient } from '../../support/stripe';

export const payment = paymentAgent(stripeClient(process.env.STRIPE_URL ?? ''));
