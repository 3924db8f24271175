import { messageOf } from '../protocol/errors';

/** A number's digits and scale, which are the same however it is spelt: 1.50, 15e-1. */
function decimal(literal: string): string {
  const [, whole = '', fraction = '', exponent = '0'] = /^-?(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(literal) ?? [];
  const digits = (whole + fraction).replace(/^0+/, '');
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return end === 0 ? '0' : `${digits.slice(0, end)}e${Number(exponent) - fraction.length + digits.length - end}`;
}

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

const isChanged = (literal: string) =>
  !Number.isFinite(Number(literal)) || decimal(literal) !== decimal(String(Number(literal)));

const brief = (text: string) => (text.length > 60 ? `${text.slice(0, 60)}…` : text);

/** What `JSON.parse` would silently change in a text that it accepts, if anything. */
export function findLoss(text: string): string | undefined {
  const tokens = /["{}:]|-?\d[\d.eE+-]*/g;
  const objects: Set<string>[] = [];
  let latestString = '""';
  for (let match; (match = tokens.exec(text));) {
    const [token] = match;
    const { index } = match;
    const where = () => `on line ${text.slice(0, index).split('\n').length}`;
    if (token === '{') objects.push(new Set());
    else if (token === '}') objects.pop();
    else if (token === '"') latestString = text.slice(index, (tokens.lastIndex = endOfString(text, index)));
    else if (token === ':') {
      const key = JSON.parse(latestString) as string;
      if (objects.at(-1)?.has(key)) return `has the key ${brief(latestString)} twice, ${where()}. Keep only one`;
      objects.at(-1)?.add(key);
    } else if (isChanged(token)) {
      return `has the number ${brief(token)} ${where()}, which would be read as ${Number(token)}. Write it as a string`;
    }
  }
  return undefined;
}

/** The first number that `JSON.parse` would change, in a text that it accepts. */
export function findChangedNumber(text: string): string | undefined {
  if (syntaxProblem(text)) return undefined;
  const tokens = /"|-?\d[\d.eE+-]*/g;
  for (let match; (match = tokens.exec(text));) {
    if (match[0] === '"') tokens.lastIndex = endOfString(text, match.index);
    else if (isChanged(match[0])) return brief(match[0]);
  }
  return undefined;
}

export function syntaxProblem(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    const problem = messageOf(error, 200)
      .replace(/\s+/g, ' ')
      .replace(/ \(line .*| is not valid JSON$/, '');
    return problem.replace(/at position (\d+)/, (_, at: string) => {
      const lines = text.slice(0, Number(at)).split(/\r\n?|\n/);
      return `at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
    });
  }
}

/** Exactly the value that a person wrote, or a problem that ends a sentence about the text. */
export function readExactJson(text: string): { value: unknown } | { problem: string } {
  const syntax = syntaxProblem(text);
  const problem = syntax ? `is not valid JSON: ${syntax}` : findLoss(text);
  return problem ? { problem } : { value: JSON.parse(text) };
}
