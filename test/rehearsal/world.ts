import { join } from 'node:path';
import { startMailServer } from '../../examples/services/mail';
import { startShop, type ShopOptions } from '../../examples/services/shop';
import { onEnd } from '../support/rig';

export const agentsIn = (name: string) => join(__dirname, 'agents', `${name}.ts`);

/** A shop and a mail server, with the options that point a rehearsal at them. */
export async function world(options?: ShopOptions) {
  const [shop, mail] = await Promise.all([startShop(options), startMailServer()]);
  onEnd(() => Promise.all([shop.stop(), mail.stop()]));
  const env = { SHOP_URL: shop.url, MAIL_URL: mail.url };
  const witness = () => ({ charges: shop.charges().length, mails: mail.messages().length });
  return { shop, mail, env, witness, watched: { env, witness, runRealEffects: true } };
}
