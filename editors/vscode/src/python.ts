// Find a Python that can hold the server, or say how to get one on this system.
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, isAbsolute, resolve } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';

const OLDEST_MINOR = 11;
const NAMES = ['python3', 'python3.14', 'python3.13', 'python3.12', 'python3.11'];
const INSTALL_COMMANDS: Record<string, string> = {
  debian: 'sudo apt install python3.11-venv',
  fedora: 'sudo dnf install python3.12',
  rhel: 'sudo dnf install python3.12',
  suse: 'sudo zypper install python311',
  arch: 'sudo pacman -S python',
  alpine: 'sudo apk add python3',
};

/** No file of the workspace can be what is found, or what Python imports. */
export function findProgram(name: string): Promise<string | null> {
  const path = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute).join(delimiter);
  const named = name.includes('/') ? resolve(homedir(), name.replace(/^~\//, '')) : name;
  return which(named, { path, nothrow: true });
}

export async function runPython(python: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(python, ['-I', ...args], { cwd: '/' })).stdout;
}

export async function findPython(configured: string): Promise<string> {
  let complaint = `${configured || 'Python'} was not found. ${await installAdvice()}`;
  for (const name of configured ? [configured] : NAMES) {
    const python = await findProgram(name);
    const minor = python && (await minorVersion(python));
    if (!python || !minor) continue;
    if (minor < OLDEST_MINOR) {
      complaint = `${python} is Python 3.${minor}, which is too old. ${await installAdvice()}`;
    } else if (
      await runPython(python, '-c', 'import venv, ensurepip').then(
        () => true,
        () => false,
      )
    ) {
      return python;
    } else {
      throw new Error(`${python} lacks the venv module. ${await installAdvice(minor)}`);
    }
  }
  throw new Error(`The server needs Python 3.${OLDEST_MINOR} or newer. ${complaint}`);
}

function minorVersion(python: string): Promise<number> {
  return runPython(python, '-c', 'import sys; print(sys.version_info[1])').then(Number, () => 0);
}

async function installAdvice(minor = OLDEST_MINOR): Promise<string> {
  const release = await readFile('/etc/os-release', 'utf8').catch(() => '');
  const families = [...release.matchAll(/^ID(?:_LIKE)?=(.*)$/gm)].flatMap(
    (id) => id[1]?.match(/\w+/g) ?? [],
  );
  const command = families.map((family) => INSTALL_COMMANDS[family]).find(Boolean);
  const advice = command
    ? `Install it with \`${command.replace('3.11-venv', `3.${minor}-venv`)}\``
    : "Install it with your system's package manager";
  return `${advice}, or name another in the setting valgrind.pythonPath.`;
}
