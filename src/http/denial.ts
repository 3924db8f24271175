/** A request that is turned away, in words that its sender may see. */
export class Denial extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** No form can send this type, and another site's script cannot without a preflight, which holdpoint never grants. */
export const isJson = (contentType: string | null | undefined) => /^application\/json\s*(;|$)/i.test(contentType ?? '');
