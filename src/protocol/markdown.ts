// The Temporal UI renders summaries and details as Markdown, with links and some HTML. Escaping depends on knowing every
// extension that its renderer has. Inside code nothing is rendered, so others' text goes there, with no way to close it.

/**
 * What could end a code span or its line, what hides or reorders text, and placeholders such as `{workflowId}`, which the
 * UI fills in even inside code. Joiners stay, since scripts need them.
 */
const UNSAFE = /(?![\u200c\u200d])[`\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]|\{(?=\w+\})/gu;

function escaped(text: string): string {
  const unit = (half: string) => `\\u${half.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNSAFE, (character) => character.replace(/[^]/g, unit));
}

/** Someone else's text as an inline code span, cut to `most` characters. */
export function codeSpan(text: string, most = 200): string {
  const plain = text.replace(/`/g, "'").replace(/\s+/g, ' ').trim();
  const shown = escaped(plain.slice(0, most + 1));
  return `\`${shown.length > most ? `${escaped(shown.slice(0, most))}…` : shown || '…'}\``;
}

/** A value as a block of JSON, which parses to exactly that value. */
export function jsonBlock(value: unknown, indent?: number): string {
  return ['```', ...JSON.stringify(value, null, indent).split('\n').map(escaped), '```'].join('\n');
}

/** What the Temporal UI shows of a task's first run even when no worker can answer for it. */
export function staticMetadata(agent: string): { staticSummary: string; staticDetails: string } {
  return {
    staticSummary: `A holdpoint task of agent ${codeSpan(agent, 80)}`,
    staticDetails:
      '**Current Details** has its status, each hold and how to lift it. If that is empty, no worker is running: ' +
      '`holdpoint status` still works, and signals are kept until one is back.',
  };
}
