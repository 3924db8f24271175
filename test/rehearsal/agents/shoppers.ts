import { appendFileSync, readFileSync } from 'node:fs';
import { shelfAgent } from '../../../examples/cost-cap/agent';
import { emailAgent } from '../../../examples/email';
import { buyerAgent } from '../../../examples/incident/agent';
import { shopClient, type ShopClient } from '../../../examples/services/shop-client';

const { SHOP_URL = '', MAIL_URL = '', SHELF = '' } = process.env;
const shop = shopClient(SHOP_URL);
const buy: ShopClient['buy'] = (...order) => shop.buy(...order).finally(() => appendFileSync(SHELF, 'x'));

export const email = emailAgent(MAIL_URL);
export const buyer = buyerAgent(shop);
export const shelf = shelfAgent({ ...shop, buy }, () => readFileSync(SHELF).length);
