export async function fleetHold(): Promise<void> {}
