import { readFileSync } from 'node:fs'
import { serve } from '../system/support/run.js'
import { createCaller } from './caller.js'

/** The code blocks under one heading of docs/meshes.md. */
export function recipe(heading) {
  const page = readFileSync(new URL('../../docs/meshes.md', import.meta.url), 'utf8')
  const section = page.split(/^## /m).find((text) => text.startsWith(`${heading}\n`))
  return [...section.matchAll(/^```\w+\n(.*?)^```/gms)].map(([, block]) => block)
}

const commands = {
  nginx(world, settings, port) {
    const buffers = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`)
    const server = settings.replace('listen 443', `listen 127.0.0.1:${port}`)
    const main = 'daemon off; master_process off; pid nginx.pid; error_log stderr; events {}'
    const file = world.write('proxy/nginx.conf', `${main} http { access_log off; ${buffers.join(' ')}\n${server} }`)
    return ['-p', world.path('proxy'), '-e', 'stderr', '-c', file]
  },
  traefik: (world, settings, port) => [
    '--global.checkNewVersion=false',
    '--global.sendAnonymousUsage=false',
    `--entryPoints.agents.address=127.0.0.1:${port}`,
    `--providers.file.filename=${world.write('proxy/dynamic.yaml', settings)}`,
  ],
}

/** Runs a proxy from PATH at the world's `publicUrl`, on a recipe in which only paths and ports are changed. */
export async function startProxy(program, world, settings, flags = []) {
  const url = world.config.publicUrl
  const local = settings
    .replaceAll('/etc/proxy', world.path('proxy'))
    .replaceAll('127.0.0.1:8080', new URL(world.url).host)
  const args = [...commands[program](world, local, new URL(url).port), ...flags]
  async function answers() {
    const probe = createCaller({ url, tls: { ca: world.authority.cert } })
    return (await probe.request('/.well-known/jwks.json').catch(() => ({}))).status === 200
  }
  return serve(program, args, answers, { cwd: world.dir, timeout: 30_000 })
}
