import { z } from 'zod';
import { AttemptError } from '../agent/errors';
import { findNumber, looksRounded } from '../protocol/numbers';

// What MCP servers publish and return, whichever client brought it.

export const resultSchema = z.looseObject({
  content: z.array(z.looseObject({ type: z.string() })),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().optional(),
});
type Result = z.infer<typeof resultSchema>;
type Block = Result['content'][number];

/** A block as a model can take it. */
type Piece = { type: 'text'; text: string } | { type: 'image' | 'file'; data: string; mimeType: string };

const TEXT = /^text\/|[/+](json|xml|yaml|x-yaml|javascript|x-ndjson|sql|toml|x-sh)$/;
const IMAGE = /^image\/(png|jpeg|gif|webp)$/;
/** Characters of base64. A provider that is sent a larger file refuses the conversation from then on. */
const MOST = { image: 5_000_000, file: 12_000_000 };

const say = (text: string): Piece => ({ type: 'text', text });

export const notShown = (mediaType: string, base64: string, name = '') =>
  `[${`${name} ${mediaType}`.trim()}, ${Math.ceil(Buffer.byteLength(base64, 'base64') / 1000)} kB, not shown]`;

const fileSchema = z.object({
  uri: z.string().optional(),
  mimeType: z.string().default('application/octet-stream'),
  text: z.string().optional(),
  blob: z.string().optional(),
  data: z.string().optional(),
});

function pieceOf(block: Block, files: boolean): Piece {
  if (block.type === 'text') return say(String(block.text));
  const file = fileSchema.safeParse(block.resource ?? block).data;
  if (file?.text !== undefined) return say(`${file.uri ?? ''}\n${file.text}`.trimStart());
  const data = file?.blob ?? file?.data;
  if (!file || data === undefined) return say(JSON.stringify(block));
  const [mimeType = ''] = file.mimeType.toLowerCase().split(/\s*;/);
  if (TEXT.test(mimeType))
    return pieceOf({ type: 'resource', uri: file.uri, text: Buffer.from(data, 'base64').toString() }, files);
  const type = IMAGE.test(mimeType) ? 'image' : files && mimeType === 'application/pdf' && 'file';
  return type && data && data.length <= MOST[type] ? { type, data, mimeType } : say(notShown(mimeType, data, file.uri));
}

/** Whether the text is already the JSON of the data, as the specification asks of servers. */
function repeats(text: unknown, json: string): boolean {
  try {
    return typeof text === 'string' && JSON.stringify(JSON.parse(text)) === json;
  } catch {
    return false;
  }
}

/** A result's `structuredContent` as text, unless its content says the same. */
export function dataBeside({ content, structuredContent: data }: Result): string | undefined {
  if (data === undefined || content.some(({ text }) => repeats(text, JSON.stringify(data)))) return undefined;
  // The filesystem server, for one, repeats its text or its file in a field.
  const shown = new Set(content.flatMap(({ text, data, resource }) => [text, data, (Object(resource) as Block).blob]));
  const isCopy = (value: unknown) => typeof value === 'string' && value.length > 200 && shown.has(value);
  const [only, ...others] = Object.values(Object(data) as object) as unknown[];
  if (others.length === 0 && typeof only === 'string' && shown.has(only)) return undefined;
  const json = JSON.stringify(data, (_, value: unknown) => (isCopy(value) ? '[as above]' : value));
  const rounded = findNumber(data, 'data', looksRounded);
  return rounded ? `${json}\nThe last digits of ${rounded}, and of any number as long, may be wrong.` : json;
}

function piecesOf(result: Result, files: boolean): Piece[] {
  const pieces = [...result.content.map((block) => pieceOf(block, files)), say(dataBeside(result) ?? '')];
  return pieces.filter((piece) => piece.type !== 'text' || piece.text.trim());
}

/** A result with all that it says in text and images, for a framework that would send any other block as its JSON. */
export function legible<Given>(given: Given): Given {
  const result = resultSchema.safeParse(given).data;
  return result ? ({ ...result, content: piecesOf(result, false) } as Given) : given;
}

const textOf = (pieces: Piece[]) =>
  pieces.map((piece) => (piece.type === 'text' ? piece.text : notShown(piece.mimeType, piece.data))).join('\n');

/** A result as the AI SDK's `toModelOutput` gives it. */
export function presentMcp({ output }: { output: unknown }) {
  const result = resultSchema.safeParse(output).data;
  const pieces = result ? piecesOf(result, true) : [];
  // A person who resolves a doubt may give any result.
  if (pieces.every(({ type }) => type === 'text'))
    return { type: 'text', value: textOf(pieces) || JSON.stringify(output) };
  const value = pieces.map((piece) =>
    piece.type === 'text' ? piece : { type: `${piece.type}-data`, data: piece.data, mediaType: piece.mimeType },
  );
  return { type: 'content', value };
}

/** What a tool's result says when it is an error. Servers report any exception so, even one thrown after the work was done. */
export class ToolError extends AttemptError {}

export function checkMcp<Given>(given: Given): Given {
  const result = resultSchema.safeParse(given).data;
  if (result?.isError) throw new ToolError(textOf(piecesOf(result, false)) || 'It gave no reason.', { retry: false });
  return given;
}

/** Whether a listed tool can be called as a step. The developer is warned of one that cannot. */
export function isCallable({ name, execution }: { name: string; execution?: { taskSupport?: string } }): boolean {
  if (execution?.taskSupport !== 'required') return true;
  process.emitWarning(`MCP tool ${name} needs task-based execution, so it is left out.`, 'HoldpointWarning');
  return false;
}
