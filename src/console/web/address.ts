// A view's state lives in the address, as `#VIEW?NAME=VALUE&…`, so that reload, Back and a sent link all keep it.
// It is in the fragment, which a browser sends to no server.
import { useLayoutEffect, useState } from 'preact/hooks'

/** An empty value is left out, and a list repeats its name. The name `token` is kept for signing in. */
export type Params = Readonly<Record<string, string | readonly string[] | undefined>>

/** Back undoes a `push`, and passes over a `replace`. An `edit` is a `push`, but typing on in one field is one step. */
type Step = 'push' | 'replace' | 'edit'

/** The field whose typing made the latest step, until the user leaves it or goes Back. */
let typingIn: Element | null = null
for (const event of ['focusout', 'popstate']) {
  addEventListener(event, () => {
    typingIn = null
  })
}

function parse(fragment: string) {
  const [view = '', ...query] = fragment.slice(1).split('?')
  return { view, params: new URLSearchParams(query.join('?')) }
}

function format(view: string, changes: Params, params = new URLSearchParams()) {
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name)
    for (const value of values ? [values].flat() : []) params.append(name, value)
  }
  // Names are full of slashes, which a fragment may hold as they are.
  const query = String(params).replaceAll('%2F', '/')
  return query ? `#${view}?${query}` : `#${view}`
}

/** For an `href`. */
export const linkTo = (view: string, params: Params = {}) => format(view, params)

/** A link that keeps the rest of the present state, because a report has all its views on one page. */
export const linkWith = (view: string, changes: Params = {}) => format(view, changes, parse(location.hash).params)

export const viewNow = () => parse(location.hash).view

export function go(link: string, step: Step = 'push'): void {
  if (link === location.hash) return
  const field = step === 'edit' && document.activeElement instanceof HTMLInputElement ? document.activeElement : null
  history[step === 'replace' || (field && field === typingIn) ? 'replaceState' : 'pushState'](null, '', link)
  typingIn = field
  dispatchEvent(new HashChangeEvent('hashchange'))
}

/** Changes some of the view's state and keeps the rest. */
export function setParams(changes: Params, step?: Step): void {
  const { view, params } = parse(location.hash)
  go(format(view, changes, params), step)
}

/** Renders again whenever the address changes. */
export function useAddress() {
  const [, rerender] = useState({})
  useLayoutEffect(() => {
    const follow = () => rerender({})
    addEventListener('hashchange', follow)
    return () => removeEventListener('hashchange', follow)
  }, [])
  return parse(location.hash)
}

/** Like `useState`, for one text in the address. It is empty when absent. Only its own changes render again. */
export function useParam(name: string, step?: Step) {
  const read = () => parse(location.hash).params.get(name) ?? ''
  const [, setSeen] = useState(read)
  useLayoutEffect(() => {
    const follow = () => setSeen(read())
    follow()
    addEventListener('hashchange', follow)
    return () => removeEventListener('hashchange', follow)
  }, [name])
  return [read(), (next: string | undefined) => setParams({ [name]: next }, step)] as const
}

/** The key for a list's length, or a group's state, from the titles that tell it apart on its page. */
export const listParam = (...titles: string[]) =>
  ['list', ...titles.filter(Boolean)].join('.').toLowerCase().replaceAll(/[ ,]+/g, '-')

/** Takes the token out of `#token=…` or `#VIEW?…&token=…`, so that it is not copied or bookmarked. */
export function takeToken(): string | undefined {
  const [pair, token] = /(?:^#|[?&])token=([^&]*)/.exec(location.hash) ?? []
  if (pair === undefined) return undefined
  const { view, params } = parse(location.hash.replace(/(?<=^#|[?&])token=[^&]*&?/g, ''))
  history.replaceState(null, '', view || params.size ? format(view, {}, params) : location.pathname)
  // A plus in a token is a plus, not a space.
  return new URLSearchParams(`token=${token?.replaceAll('+', '%2B')}`).get('token') ?? ''
}
