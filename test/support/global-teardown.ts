export default async function teardown(): Promise<void> {
  await globalThis.serverHost?.stop();
}
