/** A long name, which may break after a dot, a slash or an underscore. */
export function Name({ text }: { text: string }) {
  return <>{text.split(/(?<=[._/])(?![._/])/).map((part, at) => [at > 0 && <wbr key="break" />, part])}</>;
}
