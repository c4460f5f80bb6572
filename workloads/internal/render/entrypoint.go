package render

import (
	"path"
	"slices"
	"strings"
)

// relaySignal runs the shell script in $1 so that its programs hear SIGTERM.
//
// The kubelet signals only a container's first process, and a shell passes nothing on. So this shell runs the script in the background,
// sends the signal to the whole process group, and stays until all have ended. A script that is cut short never counts as a success,
// unless it says so in a trap of its own.
const relaySignal = `trap 'trap "" TERM INT; stopping=1; kill -TERM 0' TERM INT
{ (trap 'exit $(($? ? $? : 143))' TERM; eval "shift; $1") <&3 3<&- & } 3<&0
wait $! && code=0 || code=$?
if [ "${stopping-}" ]; then
  if [ $code -gt 128 ]; then wait $! && code=0 || code=$?; fi
  while [ $$ = 1 ] && kill -0 -1 2>/dev/null && sleep 1; do :; done
fi
exit $code`

// keepDollars escapes a script, in which the kubelet would otherwise turn $$ into $, and $(NAME) into a variable's value.
var keepDollars = strings.NewReplacer("$$", "$$$$", "$(", "$$(")

// command returns the command that runs a script: in the interpreter of its shebang line, else in /bin/sh. One that is interactive
// runs in the foreground, since a program in the background would not hear Ctrl-C.
func command(script string, interactive bool) []string {
	script = strings.TrimLeft(strings.ReplaceAll(script, "\r\n", "\n"), "\ufeff \t\n")
	interpreter := []string{"/bin/sh"}
	firstLine, _, _ := strings.Cut(script, "\n")
	if shebang, found := strings.CutPrefix(firstLine, "#!"); found && strings.TrimSpace(shebang) != "" {
		interpreter = strings.Fields(shebang)
	}
	isOneOf := func(names ...string) bool {
		return slices.ContainsFunc(interpreter, func(word string) bool { return slices.Contains(names, path.Base(word)) })
	}
	script = keepDollars.Replace(script)
	switch {
	case isOneOf("sh", "bash", "dash", "ash") && !interactive:
		return append(interpreter, "-c", keepDollars.Replace(relaySignal), "entrypoint", script)
	case isOneOf("perl", "ruby", "node", "julia", "Rscript"):
		return append(interpreter, "-e", script)
	}
	return append(interpreter, "-c", script)
}
