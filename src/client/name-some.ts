/** The first few names, and how many more there are. */
export function nameSome(names: string[], most = 10): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}
