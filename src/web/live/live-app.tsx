import { useEffect, useState } from 'preact/hooks'
import { AccessMap } from '../map/access-map.js'
import { callKey } from '../map/canvas.js'
import { Badge, Empty, Heading, Notice } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { WhatIf } from '../what-if/what-if.js'
import { DecisionFeed } from './decision-feed.js'
import { SignIn } from './sign-in.js'
import { StatusView } from './status-view.js'
import { type Snapshot, useGateway } from './use-gateway.js'

const TOKEN_KEY = 'hopward-token'
const VIEWS = { map: 'Access map', decisions: 'Decisions', 'what-if': 'What if', status: 'Status' }
type View = keyof typeof VIEWS

const PURPOSES: Record<View, string> = {
  map: 'Every call that the policy in force permits.',
  decisions: 'What this replica allowed and refused, newest first.',
  'what-if': 'Ask the policy about a call that nobody has made.',
  status: 'This replica, and what it depends on.',
}

/** Moves a sign-in link's token out of the address, so that it is not copied or bookmarked. */
function readAddress() {
  const fragment = location.hash.slice(1)
  const linked = new URLSearchParams(fragment.replaceAll('+', '%2B')).get('token')
  if (linked !== null) {
    sessionStorage.setItem(TOKEN_KEY, linked)
    history.replaceState(null, '', location.pathname)
  }
  return { token: sessionStorage.getItem(TOKEN_KEY), view: Object.hasOwn(VIEWS, fragment) ? (fragment as View) : 'map' }
}

function Content({ view, snapshot: { policy, status, records, feed } }: { view: View; snapshot: Snapshot }) {
  if (view === 'decisions') return <DecisionFeed policy={policy} records={records} capacity={feed.capacity} />
  if (view === 'what-if') return <WhatIf policy={policy} now={Date.now()} />
  if (view === 'status') return <StatusView status={status} now={Date.now()} />
  const used = new Map(feed.used.map(({ caller, target, calls }) => [callKey(caller, target), calls]))
  return <AccessMap policy={policy} now={Date.now()} used={used} />
}

function Console({ token, view, onLeave }: { token: string; view: View; onLeave: (rejected: boolean) => void }) {
  const { snapshot, error } = useGateway(token, () => onLeave(true))
  const stale = snapshot?.status.reloads.some((reload) => reload.what === 'policy' && reload.error)
  const aside = (
    <>
      {snapshot && (
        <small>
          Policy <code>{snapshot.policy.hash}</code>
        </small>
      )}
      <Badge tone={error ? 'bad' : snapshot ? 'good' : 'plain'}>
        {error ? 'Offline' : snapshot ? 'Live' : 'Connecting'}
      </Badge>
      <button type="button" class="quiet" onClick={() => onLeave(false)}>
        Sign out
      </button>
    </>
  )
  return (
    <Shell links={VIEWS} current={view} aside={aside}>
      <Heading title={VIEWS[view]}>{PURPOSES[view]}</Heading>
      {error && (
        <Notice tone="bad">
          The gateway cannot be reached ({error}). {snapshot && 'This is what it last said. '}Trying again…
        </Notice>
      )}
      {stale && (
        <Notice tone="warn">
          The policy files have a mistake, so the last good policy is still in force.{' '}
          <a href="#status">See the error</a>
        </Notice>
      )}
      <Guarded key={view}>
        {snapshot ? <Content view={view} snapshot={snapshot} /> : !error && <Empty title="Loading…" />}
      </Guarded>
    </Shell>
  )
}

export function LiveApp() {
  const [{ token, view }, setAddress] = useState(readAddress)
  const [rejected, setRejected] = useState(false)
  useEffect(() => {
    const follow = () => setAddress(readAddress())
    addEventListener('hashchange', follow)
    follow()
    return () => removeEventListener('hashchange', follow)
  }, [])
  const keep = (next: string, wasRejected = false) => {
    if (next) sessionStorage.setItem(TOKEN_KEY, next)
    else sessionStorage.removeItem(TOKEN_KEY)
    setRejected(wasRejected)
    setAddress(readAddress())
  }
  // A header cannot carry other characters, so no such token can be right.
  if (!token || /[^ -~]/.test(token)) return <SignIn rejected={rejected || Boolean(token)} onToken={keep} />
  return <Console key={token} token={token} view={view} onLeave={(wasRejected) => keep('', wasRejected)} />
}
