/** Gives the reading that is kept under the key, or makes one and keeps it until `millis` after it has ended. */
export function sharedReading<T>(
  kept: Map<string, Promise<T>>,
  key: string,
  millis: number,
  read: () => Promise<T>,
): Promise<T> {
  const reading = kept.get(key) ?? read().finally(() => setTimeout(() => kept.delete(key), millis).unref());
  kept.set(key, reading);
  return reading;
}
