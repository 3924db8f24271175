import { restockAgent } from '../../examples/restock';
import { startMailServer } from '../../examples/services/mail';
import { startShop } from '../../examples/services/shop';
import { commandLine } from '../support/cli';
import { onEnd, rig, uniqueId } from '../support/rig';

export const order = { sku: 'tea', notify: 'buyer@example.com' };

/** The example agent on a worker in this process, with its shop, and a command line that reaches it. */
export async function restocking() {
  const [shop, mail] = await Promise.all([startShop(), startMailServer()]);
  const restock = restockAgent({ shop: shop.url, mail: mail.url });
  const parts = await rig({ agents: [restock] });
  onEnd(() => Promise.all([shop.stop(), mail.stop()]));
  const start = (id = uniqueId()) => parts.client.start(restock, { id, input: order });
  return { ...parts, shop, mail, restock, start, cli: commandLine(parts.env) };
}
