import type { HoldOf } from '../protocol/checkpoint';

export type Limit = HoldOf<'budget'>['limit'];

const MICROS = 1_000_000;
const TIME_UNITS = [
  { name: 'day', size: 86_400_000, typed: /^(d|days?)$/ },
  { name: 'hour', size: 3_600_000, typed: /^(h|hrs?|hours?)$/ },
  { name: 'minute', size: 60_000, typed: /^(m|mins?|minutes?)$/ },
  { name: 'second', size: 1000, typed: /^(s|secs?|seconds?)$/ },
  { name: 'millisecond', size: 1, typed: /^(ms|milliseconds?)$/ },
];

export const limitName = (limit: Limit) => (limit === 'micros' ? 'money' : limit);

function timeInWords(millis: number): string {
  const parts = TIME_UNITS.flatMap(({ name, size }, n) => {
    const whole = Math.floor((millis % (TIME_UNITS[n - 1]?.size ?? Infinity)) / size);
    return whole > 0 ? `${whole} ${name}${whole === 1 ? '' : 's'}` : [];
  });
  return parts.join(' ') || '0 seconds';
}

const moneyIn = (currency: string) =>
  new Intl.NumberFormat('en', { style: 'currency', currency, maximumFractionDigits: 6 });

/** An exact amount. Money has a sign only if the deployment has named its currency. */
export function amountInWords(limit: Limit, amount: number, currency?: string): string {
  if (limit === 'time') return timeInWords(amount);
  if (limit !== 'micros') return amount.toLocaleString('en');
  const fraction = String(amount % MICROS).padStart(6, '0');
  if (currency)
    return moneyIn(currency)
      .format(`${Math.floor(amount / MICROS)}.${fraction}` as `${number}`)
      .replace('\u00a0', ' ');
  return `${Math.floor(amount / MICROS).toLocaleString('en')}.${fraction.replace(/0{1,4}$/, '')}`;
}

export function describeRaise(limit: Limit, from: number, to: number, currency?: string): string {
  const times = from > 0 && to >= 2 * from ? `, ${Math.floor(to / from).toLocaleString('en')} times as much` : '';
  const about = to % from === 0 ? times : times.replace(', ', ', over ');
  return `from ${amountInWords(limit, from, currency)} to ${amountInWords(limit, to, currency)}${about}`;
}

type Reading = { amount: number } | { problem: string };

/** A number times `size`. Countries swap the point and the comma, so only what means one thing in all of them is read. */
function scaled(text: string, size: number, example: string): Reading {
  const [, whole = '', fraction = ''] =
    /^(\d+)(?:[.,](\d+))?$/.exec(text) ??
    /^([1-9]\d{0,2}(?:,\d{3})+)\.(\d+)$/.exec(text) ??
    /^([1-9]\d{0,2}(?:\.\d{3})+),(\d+)$/.exec(text) ??
    /^([1-9]\d{0,2}(?:,\d{3}){2,})$/.exec(text) ??
    [];
  if (!whole) return { problem: `Write it as ${example}.` };
  if (/^[1-9]\d{0,2}$/.test(whole) && fraction.length === 3) {
    const either = `${whole}${fraction} or ${whole}.${fraction}0`;
    return { problem: `${text} means different amounts in different countries. Write ${either}.` };
  }
  const [exact, divisor] = [BigInt(whole.replace(/\D/g, '') + fraction) * BigInt(size), 10n ** BigInt(fraction.length)];
  if (exact % divisor > 0) return { problem: `${text} has too many decimal places. Write it as ${example}.` };
  const amount = Number(exact / divisor);
  return Number.isSafeInteger(amount) ? { amount } : { problem: `${text} is too large.` };
}

function readTime(text: string): Reading {
  const example = 'a number and its unit, such as 90s, 10m or 1h 30m';
  let [amount, larger] = [0, Infinity];
  for (const part of text.split(/(?<=[a-z])\s*(?=\d)/)) {
    const [, number = '', name = ''] = /^([\d.,]+)\s*([a-z]+)$/.exec(part) ?? [];
    const unit = TIME_UNITS.find(({ typed, size }) => typed.test(name) && size < larger);
    if (!unit) return { problem: `Write it as ${example}.` };
    const reading = scaled(number, unit.size, example);
    if ('problem' in reading) return reading;
    [amount, larger] = [amount + reading.amount, unit.size];
  }
  return { amount };
}

/** What a person has typed as a limit, in the units in which it is stored, or why it cannot be read for certain. */
export function readAmount(limit: Limit, typed: string, currency?: string): Reading {
  const sign =
    limit === 'micros' &&
    currency &&
    moneyIn(currency)
      .formatToParts(0)
      .find(({ type }) => type === 'currency')?.value;
  const text = (sign && typed.trim().startsWith(sign) ? typed.replace(sign, '') : typed).trim();
  if (limit === 'micros') return scaled(text, MICROS, 'an amount with no currency sign, such as 150.50');
  if (limit === 'time') return readTime(text);
  // In a whole number, one mark that always comes before three digits can only part thousands.
  const digits = /^[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*$/.test(text) ? text.replace(/\D/g, '') : text;
  const example = 'a whole number, such as 5000';
  if (digits.includes('.') && digits.includes(',')) return { problem: `Write it as ${example}.` };
  return scaled(digits, 1, example);
}
