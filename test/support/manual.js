import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const read = (path) => readFileSync(join(ROOT, path), 'utf8')

export const pages = [
  'README.md',
  'SECURITY.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
]

export const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text)

export const prose = (page) => read(page).replace(/```.*?```/gs, '')

/** The commands of a shell script, each on one line and without its comment. */
export const commandLines = (script) =>
  script
    .replace(/ *\\\n */g, ' ')
    .replace(/'[^']*'/g, (quoted) => quoted.replace(/\n */g, ' '))
    .split('\n')
    .map((line) => line.replace(/(?:^| +)#.*/, ''))
    .filter(Boolean)

/** The commands of a page's blocks, and then the `kubectl`, `helm` and `docker` commands in its sentences. */
export const commandsOf = (page) => [
  ...blocks(page, '(?:sh|bash|shell)').flatMap(commandLines),
  ...blocks(page, 'console').flatMap((session) => commandLines(session.match(/(?<=^\$ ).*/gm)?.join('\n') ?? '')),
  ...[...prose(page).matchAll(/`((?:kubectl|helm|docker)\s[^`]+)`/g)].map(([, line]) => line.replaceAll('\n', ' ')),
]
