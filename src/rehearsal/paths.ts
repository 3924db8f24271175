const PART = /\["((?:\\.|[^"\\])*)"\]|[^.[\]]+/g;

/** The parts of `a.b[0]["c.d"]`, each closed by a character that a path would have escaped. */
function partsOf(path: string): string[] {
  return Array.from(path.matchAll(PART), ([bare, quoted]) => `${quoted ?? bare}\n`);
}

/** Whether a path is one of these, or is inside one. `*` stands for any text within one part, and `**` for any parts. */
export function pathMatcher(patterns: string[]): (path: string) => boolean {
  const sourceOf = (part: string) =>
    part === '**\n' ? '(.*\n)*' : part.replace(/[$()+.?[\\\]^{|}]/g, '\\$&').replace(/\*+/g, '.*');
  const expressions = patterns
    .map(partsOf)
    .filter((parts) => parts.length > 0)
    .map((parts) => new RegExp(`^${parts.map(sourceOf).join('')}`));
  return (path) => expressions.some((expression) => expression.test(partsOf(path).join('')));
}
