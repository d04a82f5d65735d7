export const PATHS = {
  home: '/approvals/',
  callback: '/approvals/page/callback',
  decide: '/approvals/page/decide',
  signOut: '/approvals/page/sign-out',
} as const

export const isPagePath = (path: string) => path === PATHS.home || path.startsWith('/approvals/page/')

/** One request, or the list. */
export const pathTo = (id?: string) => (id ? `${PATHS.home}?id=${encodeURIComponent(id)}` : PATHS.home)
