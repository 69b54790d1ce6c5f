// Follows VS Code's theme in its panel, and the system's in a browser.
{
  const system = matchMedia('(prefers-color-scheme: dark)');
  const follow = () => {
    const kind = document.body.dataset.vscodeThemeKind;
    const theme = (kind ? !kind.endsWith('light') : system.matches) ? 'dark' : 'light';
    if (document.documentElement.dataset.theme === theme) return;
    document.documentElement.dataset.theme = theme;
    document.dispatchEvent(new Event('themechange'));
  };
  system.addEventListener('change', follow);
  new MutationObserver(follow).observe(document.body, { attributes: true });
  follow();
}
