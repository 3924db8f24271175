/** Something that tools of this process keep open, and that its workers report on. */
export interface Connection {
  name: string;
  /** Tries the other end, and connects again if need be. It never rejects. */
  health(): Promise<{ ok: boolean; problem?: string }>;
}

export const openConnections = new Set<Connection>();
