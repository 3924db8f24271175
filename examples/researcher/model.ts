import { scriptedModel, type ScriptedReply, type ScriptedTurn } from 'holdpoint/testing';
import { realModelOr } from '../services/model';

export const BRIEF = { skus: ['tea', 'coffee', 'grinder'], notify: 'buyer@example.com' };

function reply({ turn, results }: ScriptedTurn): ScriptedReply {
  console.log(`The scripted model gives reply ${turn + 1}.`);
  const values = results.map(({ value }) => value);
  switch (turn) {
    case 0:
      return { calls: BRIEF.skus.map((sku) => ({ tool: 'quote', input: { sku } })) };
    case 1:
      return { calls: values.map((input) => ({ tool: 'purchase', input })) };
    case 2:
      return {
        calls: [{ tool: 'email', input: { to: BRIEF.notify, subject: 'Bought', text: JSON.stringify(values) } }],
      };
    default:
      return { calls: [{ tool: 'final_answer', input: { summary: 'The purchases were tried, and reported.' } }] };
  }
}

export const chooseModel = (env = process.env) => realModelOr(scriptedModel(reply), env);
