// The views that only tell the approver something.
import { html } from 'hono/html'
import type { Refusal } from '../../../core/refusal.js'
import type { Ruled } from '../../approval-queue/types.js'
import type { View } from './document.js'
import { pathTo } from './paths.js'
import { visible } from './visible.js'

type Link = readonly [label: string, path: string]

const TO_LIST: Link = ['See what is waiting', pathTo()]
const again = (id?: string): Link => ['Try again', pathTo(id)]

function message(status: number, title: string, text: string, [label, path]: Link, quoted?: string): View {
  const main = html`<section class="card empty"><h1>${title}</h1><p>${visible(text)}</p>
${quoted && html`<blockquote>${visible(quoted)}</blockquote>`}<a class="button" href="${path}">${label}</a></section>`
  return { status, title, main }
}

const OUTCOMES = {
  approved: ['Approved', 'The call goes on if it is still waiting, or else when its caller sends it again.'],
  pending: ['Your approval is recorded', 'Another rule still needs someone else before the call can go on.'],
  rejected: ['Rejected', 'The call will not be forwarded.'],
} as const

export const decided = ({ status }: Ruled) => message(200, OUTCOMES[status][0], OUTCOMES[status][1], TO_LIST)

export const notOpen = (refusal: Refusal, id: string) =>
  refusal.reason === 'unavailable'
    ? gatewayFailed(id)
    : message(refusal.http, 'You cannot decide this request', refusal.message, TO_LIST)

export const notAnApprover = (refusal: Refusal) =>
  message(refusal.http, 'You cannot decide requests', refusal.message, again())

export const signedOut = () =>
  message(200, 'You are signed out', "You may still be signed in at your company's provider.", ['Sign in', pathTo()])

export function signInEnded(id: string | undefined, why: string | undefined): View {
  const text = `Nothing was decided. Sign in again to return to the request.${why ? ' The reason that you gave:' : ''}`
  return message(403, 'Your sign-in has expired', text, ['Sign in again', pathTo(id)], why)
}

export const unknownAttempt = () =>
  message(
    400,
    'This sign-in cannot be finished',
    'It took too long, was finished already or began in another browser. This page needs cookies.',
    ['Sign in again', pathTo()],
  )

export const signInRefused = (said: string, id?: string) =>
  message(403, 'The provider did not sign you in', 'It answered:', again(id), said)

export const tokenRefused = (id?: string) =>
  message(
    403,
    'The gateway does not accept your sign-in',
    "The provider's token is not one for this gateway. The gateway's log tells its operator why.",
    again(id),
  )

export const providerFailed = (id?: string) =>
  message(
    502,
    'The sign-in provider is not available',
    "It could not be reached, or gave no usable answer. Requests wait until they expire. The gateway's log has the cause.",
    again(id),
  )

export const gatewayFailed = (id?: string) =>
  message(503, 'The gateway cannot answer right now', 'Try again in a moment, and see what is still open.', again(id))

export const notFromThisPage = (id?: string) =>
  message(403, 'Nothing was done', 'This did not come from a page of your present sign-in.', ['Go back', pathTo(id)])

export const badForm = (text: string, id?: string) => message(400, 'Nothing was done', text, ['Go back', pathTo(id)])

export const noSuchPage = () => message(404, 'There is no such page', 'Check the address.', TO_LIST)
