import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

// A folder may import only from the folders after it.
const layers = [
  'cli',
  'sandbox',
  'client',
  'inspect',
  'audit',
  'controller',
  'admission',
  'recovery',
  'windows',
  'owners',
  'api',
  'kube',
  'telemetry',
];

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.js'], rules: { 'no-undef': 'off' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  layers.slice(1).map((layer, index) => ({
    files: [`src/${layer}/**/*.ts`],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: `^(\\.\\./)+(${layers.slice(0, index + 1).join('|')})/`,
              message: 'Imports point down the list of layers. Pass in what a lower folder needs.',
            },
          ],
        },
      ],
    },
  })),
);
