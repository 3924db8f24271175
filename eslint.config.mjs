import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import importCycles from './scripts/import-cycles.mjs';
import importDirection from './scripts/import-direction.mjs';

export default defineConfig(
  globalIgnores(['dist', 'coverage', '.cache', '.holdpoint']),
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['**/*.{ts,tsx}'],
    extends: [tseslint.configs.recommendedTypeChecked],
    // One program for all of it, since each would load the frameworks' million lines of types again.
    languageOptions: { parserOptions: { project: 'tsconfig.lint.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      '@typescript-eslint/consistent-type-imports': ['error', { disallowTypeAnnotations: false }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
      // An async function with no await turns a throw into a rejection, which an async interface relies on.
      '@typescript-eslint/require-await': 'off',
      // What was caught is passed on as it is.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { holdpoint: { rules: { 'import-direction': importDirection, 'import-cycles': importCycles } } },
    rules: { 'holdpoint/import-direction': 'error', 'holdpoint/import-cycles': 'error' },
  },
  {
    // The simulator runs these files, so all that they know of time, chance and Temporal must be handed to them.
    files: ['src/engine/**/*.ts'],
    rules: {
      'no-restricted-imports': ['error', { patterns: ['@temporalio/*', 'node:*', '!node:util', '!node:async_hooks'] }],
      'no-restricted-globals': [
        'error',
        'setTimeout',
        'setInterval',
        'setImmediate',
        'performance',
        'process',
        'crypto',
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
      'no-restricted-syntax': [
        'error',
        {
          selector: "NewExpression[callee.name='Date'][arguments.length=0]",
          message: 'Take the time from the transaction.',
        },
      ],
    },
  },
  {
    // A command loads heavy code only when it runs, so that the others start quickly.
    files: ['src/cli/**/*.ts'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['src/console/page/**/*.ts'],
    languageOptions: { parserOptions: { project: 'src/console/page/tsconfig.json' } },
    rules: {
      // The types of what the server sends bring Node's globals with them.
      'no-restricted-globals': ['error', 'process', 'Buffer', 'require'],
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
          property,
          message: "An agent's text must stay text. Use h() and fill().",
        })),
      ],
    },
  },
  {
    files: ['examples/**/*.{ts,tsx}'],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: '^(\\.\\./)+(test|bench|chaos|simulator)/',
              message: 'People copy examples, so they use no test code. Put what both need in examples/services.',
            },
          ],
        },
      ],
    },
  },
  {
    files: ['examples/chat/page/*.tsx'],
    languageOptions: { parserOptions: { project: 'examples/chat/page/tsconfig.json' } },
  },
  {
    // Tests need no annotations, and they hand malformed values to the product on purpose.
    files: ['test/**/*.ts'],
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      '@typescript-eslint/no-unsafe-argument': 'off',
      '@typescript-eslint/no-unsafe-assignment': 'off',
      '@typescript-eslint/no-unsafe-call': 'off',
      '@typescript-eslint/no-unsafe-member-access': 'off',
      '@typescript-eslint/no-unsafe-return': 'off',
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
      // They take what they need from a rig or a scenario by destructuring.
      '@typescript-eslint/unbound-method': 'off',
    },
  },
);
