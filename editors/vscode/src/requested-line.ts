// A report can name any path, so what its page asks to open is checked first.
import { realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, sep } from 'node:path';

/** Nothing, unless it is a line of a regular file that really is in one of the folders. */
export async function requestedLine(
  message: unknown,
  folders: string[],
): Promise<{ path: string; line: number } | undefined> {
  const { path, line } = (message ?? {}) as Record<string, unknown>;
  if (typeof path !== 'string' || !isAbsolute(path)) return undefined;
  if (typeof line !== 'number' || !Number.isSafeInteger(line) || line < 1) return undefined;
  const [file, ...roots] = await Promise.all(
    [path, ...folders].map((each) => realpath(each).catch(() => undefined)),
  );
  const isInside = roots.some((root) => root && file?.startsWith(join(root, sep)));
  return file && isInside && (await stat(file)).isFile() ? { path, line } : undefined;
}
