# shellcheck shell=bash
# Completes lockstep's commands, flags and values in bash and zsh. It knows none of them: it reads --help.

# Usage: _lockstep_choices WORD PREVIOUS <PAGE
# Prints what may stand after the word PREVIOUS, or "files" or "folders" with a ":" before it.
_lockstep_choices() {
  awk -v word="$1" -v previous="$2" '
    /^Usage: / { words = $0; sub(/.*\[FLAGS\] ?/, "", words) }
    /^  -[^ ]*[a-zA-Z]/ {
      split(substr($0, 3), row, /  /)
      split(row[1], label, " ")
      for (i = split(label[1], names, ","); i > 0; i--) hints[names[i]] = label[2]
    }
    /^[^ ]/ { kind = "" }
    /^[A-Z]+ is one of:/ { kind = $1; sub(/^[^:]*:/, "") }
    kind != "" { gsub(/,/, ""); legends[kind] = legends[kind] " " $0 }
    END {
      hint = previous in hints && hints[previous] != "" ? hints[previous] : words
      if (word ~ /^-/ || hint == "") {
        for (name in hints) if (name ~ /^--/) print name
        exit
      }
      gsub(/,\.\.\./, "", hint)
      if (hint ~ /^(DIR|OLD NEW)/) print ":folders"
      else if (hint ~ /FILE|PATH|SCRIPT|PROGRAM|COMMAND/) print ":files"
      else for (i = split(hint, parts, "|"); i > 0; i--) {
        if (parts[i] ~ /^[a-z][a-z0-9_-]*$/) print parts[i]
        else for (j = split(legends[parts[i]], names, " "); j > 0; j--) print names[j]
      }
    }'
}

_lockstep() {
  local program=${COMP_WORDS[0]/#\~/$HOME} line=${COMP_LINE:0:$COMP_POINT} kept='' choices choice
  # From the line, since bash's own words also break at ":" and "=".
  local word=${line##* } before=${line% *}
  local whole=$word previous=${before##* }
  COMPREPLY=()
  [[ $before != *" -- "* && $previous != -- ]] || return 0
  if [[ $word == --*=* ]]; then previous=${word%%=*} kept=${word%%=*}= word=${word#*=}; fi
  if [[ $word == *,* ]]; then kept=$kept${word%,*}, word=${word##*,}; fi

  if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
    choices=$("$program" --help | awk '/^  [a-z]/ { print $1 } END { print "--help"; print "--version" }')
  elif ((COMP_CWORD > 2)) && [[ ${COMP_WORDS[1]} == bench && ${COMP_WORDS[2]} != -* ]]; then
    choices=$("$program" bench "${COMP_WORDS[2]}" --help 2>/dev/null | sed '/^Usage: /d' |
      _lockstep_choices "$word" "$previous")
  else
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | _lockstep_choices "$word" "$previous")
  fi

  # With no reply the shell offers files. zsh has no compopt, and always does.
  [[ $choices != :files ]] || return 0
  [[ -n ${ZSH_VERSION-} ]] || compopt +o default
  [[ $choices != :folders || -n ${ZSH_VERSION-} ]] || compopt -o dirnames
  while IFS= read -r choice; do
    [[ -n $choice && $choice != :* && $choice == "$word"* ]] || continue
    # The shell replaces only $2, the end of the word.
    choice=$kept$choice
    COMPREPLY+=("${choice#"${whole%"$2"}"}")
  done <<<"$choices"
}

if [[ -n ${ZSH_VERSION-} ]]; then
  autoload -Uz compinit bashcompinit
  typeset -f compdef >/dev/null || compinit -i
  bashcompinit
fi
complete -o default -F _lockstep lockstep
