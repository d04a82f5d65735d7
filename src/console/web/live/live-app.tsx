import { useLayoutEffect, useState } from 'preact/hooks'
import { takeToken, useAddress } from '../address.js'
import { AccessMap } from '../map/access-map.js'
import { callKey } from '../map/canvas.js'
import { Empty, formatTime, Heading, Notice } from '../parts.js'
import { Guarded, Shell } from '../shell.js'
import { WhatIf } from '../what-if/what-if.js'
import { Connection } from './connection.js'
import { DecisionFeed } from './decision-feed.js'
import { LiveChain } from './live-chain.js'
import { SignIn } from './sign-in.js'
import { addedDenies, reloadFailed, StatusView } from './status-view.js'
import { type Snapshot, useGateway } from './use-gateway.js'
import { type Pause, usePause } from './use-pause.js'

const TOKEN_KEY = 'hopward-token'
const VIEWS = { map: 'Access map', decisions: 'Decisions', chain: 'Chain', 'what-if': 'What if', status: 'Status' }
type View = keyof typeof VIEWS

const PURPOSES: Record<View, string> = {
  map: 'Every call that the policy in force permits.',
  decisions: 'What this replica allowed and refused, newest first.',
  chain: 'A first call and all that it caused.',
  'what-if': 'Ask the policy about a call that nobody has made.',
  status: 'This replica, and what it depends on.',
}

function readToken() {
  const linked = takeToken()
  if (linked !== undefined) sessionStorage.setItem(TOKEN_KEY, linked)
  return sessionStorage.getItem(TOKEN_KEY)
}

interface ContentProps {
  readonly view: View
  readonly snapshot: Snapshot
  readonly offline: boolean
  readonly pause: Pause
}

function Content({ view, snapshot, offline, pause }: ContentProps) {
  const { policy, status, feed } = snapshot
  const used = new Map(feed.used.map(({ caller, target, calls }) => [callKey(caller, target), calls]))
  return (
    <Guarded key={view}>
      {view === 'map' && <AccessMap policy={policy} now={Date.now()} used={used} />}
      {view === 'decisions' && <DecisionFeed snapshot={snapshot} pause={pause} />}
      {view === 'chain' && <LiveChain records={snapshot.records} capacity={feed.capacity} />}
      {view === 'what-if' && <WhatIf policy={policy} now={Date.now()} />}
      {view === 'status' && <StatusView status={status} inForce={policy} now={Date.now()} offline={offline} />}
    </Guarded>
  )
}

function Console({ token, view, onLeave }: { token: string; view: View; onLeave: (rejected: boolean) => void }) {
  const gateway = useGateway(token, () => onLeave(true))
  const { snapshot, error, isLate } = gateway
  const pause = usePause(snapshot?.records ?? [])
  // The views share one page, which would stay scrolled.
  useLayoutEffect(() => void scrollTo(0, 0), [view])
  const stale = snapshot && reloadFailed(snapshot.status, 'policy')
  const aside = (
    <>
      {snapshot && (
        <small>
          Policy <code>{snapshot.policy.hash}</code>
        </small>
      )}
      <Connection {...gateway} isPaused={view === 'decisions' && pause.records !== undefined} />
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
          The gateway cannot be reached: {error}.{' '}
          {snapshot && `Last seen ${formatTime(snapshot.seenAt)}; this is what it said then. `}Trying again…
        </Notice>
      )}
      {stale && (
        <Notice tone="warn">
          The policy files have a mistake, so the last good policy is still in force{addedDenies(snapshot.status)}.{' '}
          {view !== 'status' && <a href="#status">See the error</a>}
        </Notice>
      )}
      {snapshot && reloadFailed(snapshot.status, 'configuration') && (
        <Notice tone="warn">
          The configuration could not be reloaded, so the last good one is still in force.{' '}
          {view !== 'status' && <a href="#status">See why</a>}
        </Notice>
      )}
      {snapshot ? (
        <Content view={view} snapshot={snapshot} offline={Boolean(error || isLate)} pause={pause} />
      ) : (
        !error && <Empty title="Loading…" />
      )}
    </Shell>
  )
}

export function LiveApp() {
  const named = useAddress().view
  const view = Object.hasOwn(VIEWS, named) ? (named as View) : 'map'
  const token = readToken()
  // An object, so that each sign-in and sign-out renders again.
  const [{ rejected }, setAttempt] = useState({ rejected: false })
  const keep = (next: string, wasRejected = false) => {
    if (next) sessionStorage.setItem(TOKEN_KEY, next)
    else sessionStorage.removeItem(TOKEN_KEY)
    setAttempt({ rejected: wasRejected })
  }
  // A header cannot carry other characters, so no such token can be right.
  if (!token || /[^ -~]/.test(token)) return <SignIn rejected={rejected || Boolean(token)} onToken={keep} />
  return <Console key={token} token={token} view={view} onLeave={(wasRejected) => keep('', wasRejected)} />
}
