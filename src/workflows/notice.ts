export async function holdpointNotice(): Promise<void> {}
