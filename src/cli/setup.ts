import { safe } from '../present/text';
import { openStore } from '../store/store';
import { cloudCommand, missingAttributes, registerAttributes } from './search-attributes';
import type { Session } from './session';

export async function setup(session: Session): Promise<void> {
  const [config, link] = [await session.config(), await session.link()];
  const { namespace } = link;
  const store = await openStore({ store: config.store, codecs: link.codecs, namespace, create: true });
  await store.close();
  const ready = safe`The store at ${store.location} is ready.`;

  const missing = await missingAttributes(link).catch((error: unknown) => {
    session.note(ready);
    throw error;
  });
  const registered = missing.length === 0 || (await registerAttributes(link, missing));
  const command = registered ? undefined : cloudCommand(namespace, missing);
  const attributes = registered
    ? safe`Namespace ${namespace} has the search attributes.`
    : safe`This connection may not add search attributes to namespace ${namespace}. Tasks run without them, ` +
      "but Temporal's UI cannot then filter by agent, status or hold.\n" +
      `On Temporal Cloud, add them in the namespace's settings, or run:\n  ${command}\n` +
      "On a server of your own, run this again with an operator's rights.";
  session.print(
    { store: store.location, namespace, searchAttributes: { registered, command } },
    `${ready}\n${attributes}`,
  );
}
