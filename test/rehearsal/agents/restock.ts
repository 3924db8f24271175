import { restockAgent } from '../../../examples/restock';

export const restock = restockAgent({ shop: process.env.SHOP_URL ?? '', mail: process.env.MAIL_URL ?? '' });
