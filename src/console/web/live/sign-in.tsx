import { useState } from 'preact/hooks'
import { Notice } from '../parts.js'
import { Brand } from '../shell.js'

export function SignIn({ rejected, onToken }: { rejected: boolean; onToken: (token: string) => void }) {
  const [token, setToken] = useState('')
  return (
    <main class="sign-in">
      <form
        class="card body fields"
        onSubmit={(event) => {
          event.preventDefault()
          onToken(token.trim())
        }}
      >
        <Brand />
        <h1>Sign in to the console</h1>
        <p>See who can reach what, and watch delegation as it happens. Nothing here can change the gateway.</p>
        {rejected && <Notice tone="bad">The gateway did not accept that token.</Notice>}
        <label>
          <span>Console token</span>
          <input
            type="password"
            required
            autocomplete="off"
            value={token}
            onInput={({ currentTarget }) => setToken(currentTarget.value)}
          />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <small>The token is kept in this tab only.</small>
      </form>
    </main>
  )
}
