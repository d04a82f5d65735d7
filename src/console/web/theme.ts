// The theme is the reader's own, so it is kept with the tab and not in an address that others get.
const KEY = 'hopward-theme'
const { dataset } = document.documentElement

export function switchTheme(): void {
  const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches
  dataset.theme = dark ? 'light' : 'dark'
  sessionStorage.setItem(KEY, dataset.theme)
}

export function restoreTheme(): void {
  try {
    const theme = sessionStorage.getItem(KEY)
    if (theme) dataset.theme = theme
  } catch {
    // A report in a sandboxed frame has no storage, and must still open.
  }
}
