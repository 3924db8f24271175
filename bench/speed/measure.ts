/** Rounds that are left out, while the compiler settles. */
export const WARM_UP = 2;

function quantile(samples: number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.round(share * (samples.length - 1))] ?? NaN;
}

export function report(
  measure: string,
  unit: string,
  ours: number[],
  plain: number[],
  target: { least: number } | { most: number },
  [one, other] = ['holdpoint', 'plain'],
) {
  const show = (samples: number[]) => {
    const [low, median, high] = [0.1, 0.5, 0.9].map((share) => quantile(samples, share).toFixed(1));
    return `${median} ${unit}${samples.length > 1 ? ` (${low} to ${high})` : ''}`;
  };
  const ratio = quantile(ours, 0.5) / quantile(plain, 0.5);
  const [met, goal] =
    'least' in target
      ? [ratio >= target.least, `at least ${target.least}`]
      : [ratio <= target.most, `at most ${target.most}`];
  console.log(
    `${measure}\n  ${one} ${show(ours)}, ${other} ${show(plain)}: ratio ${ratio.toFixed(2)}, ${met ? 'meets' : 'MISSES'} ${goal}`,
  );
}

export async function timed(action: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await action();
  return performance.now() - began;
}

/** Takes a sample of each in every round, and changes the order. */
export async function inTurns<Name extends string>(
  count: number,
  contestants: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number[]>> {
  const names = Object.keys(contestants) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Name, number[]>;
  for (let round = -WARM_UP; round < count; round++) {
    for (const name of round % 2 ? names : names.toReversed()) {
      const sample = await contestants[name]();
      if (round >= 0) samples[name].push(sample);
    }
  }
  return samples;
}

export async function alternate(
  count: number,
  one: () => Promise<number>,
  other: () => Promise<number>,
): Promise<[number[], number[]]> {
  const samples = await inTurns(count, { one, other });
  return [samples.one, samples.other];
}

/** For a figure that has a limit of its own, and no rival. */
export function reportAlone(measure: string, unit: string, samples: number[], most: number): void {
  const [median, worst] = [quantile(samples, 0.5), Math.max(...samples)];
  const spread = samples.length > 1 ? ` (at worst ${Math.round(worst)})` : '';
  console.log(
    `${measure}\n  ${Math.round(median)} ${unit}${spread}: ${median <= most ? 'meets' : 'MISSES'} at most ${most}`,
  );
}
