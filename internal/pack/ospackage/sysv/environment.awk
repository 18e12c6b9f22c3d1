# Reads environment files as systemd does, so that one file serves both, and
# runs nothing in them. Prints the shell commands that export their variables
# and set the arguments to the words of those named in "variables".
function quoted(text,    parts, n, i, out) {
	n = split(text, parts, tick)
	for (i = 1; i <= n; i++) out = out (i > 1 ? tick "\\" tick tick : "") parts[i]
	return tick out tick
}
function assign(key, value) {
	sub(/^export[ \t]+/, "", key)
	sub(/[ \t]+$/, "", key)
	if (key ~ /^[A-Za-z_][A-Za-z0-9_]*$/) values[key] = value
}
function parse(text,    i, c, state, key, value, blanks) {
	sub(/^\357\273\277/, "", text)
	for (i = 1; i <= length(text); i++) {
		c = substr(text, i, 1)
		if (state == tick) {
			if (c == tick) state = "between"; else value = value c
		} else if (state == "\"") {
			if (c == "\"") state = "between"
			else if (c != "\\") value = value c
			else if ((c = substr(text, ++i, 1)) != "\n") value = value (index("\"\\`$", c) ? "" : "\\") c
		} else if (c == "\n" || c == "\r") {
			if (state == "between" || state == "bare") assign(key, value)
			state = key = value = blanks = ""
		} else if (state == "comment" || state != "key" && (c == " " || c == "\t")) {
			if (state == "bare") blanks = blanks c
		} else if (state == "") {
			state = (c == "#" || c == ";") ? "comment" : "key"
			key = c
		} else if (state == "key") {
			if (c == "=") state = "between"; else key = key c
		} else if (state == "between" && (c == tick || c == "\"")) {
			state = c
		} else {
			if (c == "\\" && (c = substr(text, ++i, 1)) ~ /[\r\n]/) c = ""
			value = value blanks c
			blanks = ""
			state = "bare"
		}
	}
	if (state != "" && state != "key" && state != "comment") assign(key, value)
}
function words(text,    i, c, quote, word, open, out) {
	for (i = 1; i <= length(text); i++) {
		c = substr(text, i, 1)
		if (quote == "" && index(" \t\r\n", c)) {
			if (open) out = out " " quoted(word)
			open = word = ""
			continue
		}
		open = 1
		if (c == "\\") word = word substr(text, ++i, 1)
		else if (c == quote) quote = ""
		else if (quote == "" && (c == tick || c == "\"")) quote = c
		else word = word c
	}
	return open ? out " " quoted(word) : out
}
BEGIN {
	tick = "\047"
	parse(ENVIRON["defaults"])
	for (i = 1; i < ARGC; i++) {
		text = ""
		while ((getline line < ARGV[i]) > 0) text = text line "\n"
		parse(text)
	}
	n = split(variables, names, " ")
	for (i = 1; i <= n; i++) if (names[i] in values) arguments = arguments words(values[names[i]])
	print "set --" arguments
	for (key in values) print "export " key "=" quoted(values[key])
}
