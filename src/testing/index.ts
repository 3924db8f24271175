export * from '../rehearsal';
export { testEnvironment, type TestEnvironment, type TestEnvironmentOptions } from './environment';
export { scriptedModel, type Script, type ScriptedReply, type ScriptedTurn } from './scripted-model';
