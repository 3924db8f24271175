/** Shows readers of the task's events what a call is writing. It never waits, and changes nothing of what is saved. */
export interface Stream {
  text: (more: string) => void;
  reasoning: (more: string) => void;
  /** Takes back all that this call has streamed so far. That happens by itself if the call fails. */
  withdraw: () => void;
}

const ignore = () => undefined;

export const SILENT: Stream = { text: ignore, reasoning: ignore, withdraw: ignore };
