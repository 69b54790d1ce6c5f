import js from '@eslint/js';
import typescript from 'typescript-eslint';

const IN_THE_REPORT = [
  'addEventListener',
  'document',
  'Event',
  'getComputedStyle',
  'history',
  'location',
  'matchMedia',
  'MutationObserver',
  'Option',
  'ResizeObserver',
  'uPlot',
  'URLSearchParams',
];

export default typescript.config(
  { ignores: ['dist'] },
  js.configs.recommended,
  {
    files: ['**/*.ts'],
    extends: typescript.configs.recommendedTypeChecked,
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    // The report's files, which its page joins into one script.
    files: ['**/*.js'],
    languageOptions: {
      sourceType: 'script',
      globals: Object.fromEntries(IN_THE_REPORT.map((name) => [name, 'readonly'])),
    },
  },
);
