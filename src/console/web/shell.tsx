import type { ComponentChildren } from 'preact'
import { useErrorBoundary, useRef } from 'preact/hooks'
import { errorMessage } from '../../core/text.js'
import { linkTo, linkWith, useAddress } from './address.js'
import { Notice } from './parts.js'
import { switchTheme } from './theme.js'

export const Brand = () => (
  <span class="brand">
    <svg viewBox="0 0 24 24" aria-hidden="true">
      <path d="M12 2 4 5v7c0 5 3.5 8.3 8 10 4.5-1.7 8-5 8-10V5z" />
      <path class="hop" d="M8 14c1-6.5 7-6.5 8 0" />
    </svg>
    Hopward
  </span>
)

/** Keeps a view that fails from taking the page with it. */
export function Guarded({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary()
  return error ? <Notice tone="bad">This view cannot be shown: {errorMessage(error)}</Notice> : children
}

/** Each link leads back to its view as it was left. */
function Links({ links, current, onePage }: Pick<Props, 'links' | 'current' | 'onePage'>) {
  const { view, params } = useAddress()
  const left = useRef(new Map<string, string>()).current
  if (current && params.size > 0) left.set(view || current, location.hash)
  else if (current) left.delete(view || current)
  return (
    <nav aria-label="Views">
      {Object.entries(links).map(([id, title]) => (
        <a
          key={id}
          href={onePage ? linkWith(id) : (left.get(id) ?? linkTo(id))}
          aria-current={id === current ? 'page' : undefined}
        >
          {title}
        </a>
      ))}
    </nav>
  )
}

interface Props {
  readonly links: Readonly<Record<string, string>>
  readonly current?: string
  /** The views are sections of one page, and share their state. */
  readonly onePage?: boolean
  readonly aside: ComponentChildren
  readonly children: ComponentChildren
}

export const Shell = ({ links, current, onePage = false, aside, children }: Props) => (
  <>
    <header class="top">
      <Brand />
      <Links links={links} current={current} onePage={onePage} />
      <div class="aside">
        {aside}
        <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={switchTheme}>
          ◐
        </button>
      </div>
    </header>
    <main>{children}</main>
  </>
)
