import { loadModule } from '../load';
import { HoldpointError } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { parse } from '../protocol/parse';
import { scriptSchema, type RehearsalScript } from './options';

/** A script module's default export: the script, or a function that sets its world up and gives it. */
export async function loadScript(path: string): Promise<RehearsalScript> {
  const exported = await loadModule(path, 'rehearsal script');
  const given = 'default' in exported ? exported.default : { ...exported };
  const script: unknown = await (typeof given === 'function' ? (given as () => unknown)() : given);
  const invalid = (problem: string) => new HoldpointError('invalid-definition', `${path} is not valid: ${problem}.`);
  if (isObject(script) && 'runRealEffects' in script) {
    throw invalid('only the person who runs the command may allow real effects, with --run-real-effects');
  }
  parse(scriptSchema, script, 'script', invalid);
  return script as RehearsalScript;
}
