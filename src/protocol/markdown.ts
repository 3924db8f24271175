/** Someone else's text as a Markdown code span on one line, in which no link, tag or emphasis has any effect. */
export function literal(text: string, most = Infinity): string {
  const whole = text.replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ').trim() || ' ';
  const line = whole.length > most ? `${whole.slice(0, most).replace(/\p{Cs}$/u, '')}…` : whole;
  const longest = Math.max(0, ...(line.match(/`+/g) ?? []).map((run) => run.length));
  const [fence, pad] = ['`'.repeat(longest + 1), longest > 0 ? ' ' : ''];
  return `${fence}${pad}${line}${pad}${fence}`;
}
