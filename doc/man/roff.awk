# Makes a man page from an outline in the manual's own Markdown, which draws its text from the manual and the
# headers through these lines:
#   @include PAGE [HEADING]   a page without its title, or the section under that heading
#   @declare HEADER           see header.awk
# The variables are srcdir, page (such as tenon.1), version, and places: "WORD=PATH;..." to be spelled out.

BEGIN {
    man_page["command.md"] = "tenon(1)"
    man_page["configuration.md"] = "tenon.ini(5)"
    man_page["api.md"] = "libtenon(3)"
    man_page["plugins.md"] = "tenon-plugin(7)"
    place_count = split(places, place, ";")
    print ".\\\" Made from doc/man/" page ".md."
    printf ".TH %s %s \"\" \"Tenon %s\" \"Tenon Manual\"\n", toupper(substr(page, 1, length(page) - 2)),
        substr(page, length(page)), version
    print ".nr HY 0\n.nh\n.ds AD l\n.ad l"
}

$1 == "@include" { include_page($2, substr($0, length($1 $2) + 3)); next }
$1 == "@declare" { declare_header(srcdir "/" $2); next }
{ markdown($0) }

function give_up(message) {
    print "doc/man/" page ".md: " message >"/dev/stderr"
    exit 1
}

function replace(text, old, new,    at, done) {
    while ((at = index(text, old))) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

# Text that roff shows as it is.
function literal(text,    i, equals) {
    for (i = 1; i <= place_count; i++) {
        equals = index(place[i], "=")
        text = replace(text, substr(place[i], 1, equals - 1), substr(place[i], equals + 1))
    }
    text = replace(replace(text, "\\", "\\e"), "-", "\\-")
    text = replace(replace(text, "'", "\\(aq"), "`", "\\(ga")
    text = replace(replace(text, "^", "\\(ha"), "~", "\\(ti")
    return (text ~ /^\./ ? "\\&" : "") text
}

function bold(text) {
    return "\\fB" replace(literal(text), "/", "/\\:") "\\fR"
}

function link(label, target,    file) {
    file = target
    sub(/#.*/, "", file)
    if (file == "" || replace(label, "`", "") == file)
        return styled(label)
    return styled(label) " (see " bold(file in man_page ? man_page[file] : file) ")"
}

# Text with `code`, **emphasis** and [links](target).
function styled(text,    done, span, middle) {
    while (match(text, /`[^`]+`|\*\*[^*]+\*\*|\[([^]`]|`[^`]+`)+\]\([^)]+\)/)) {
        span = substr(text, RSTART, RLENGTH)
        middle = substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        done = done literal(middle)
        if (span ~ /^`/) {
            done = done bold(substr(span, 2, length(span) - 2))
        } else if (span ~ /^\*/) {
            done = done "\\fI" styled(substr(span, 3, length(span) - 4)) "\\fR"
        } else {
            middle = index(span, "](")
            done = done link(substr(span, 2, middle - 2), substr(span, middle + 2, length(span) - middle - 2))
        }
    }
    return done literal(text)
}

# A paragraph is gathered first, as a span may cross lines.
function end_paragraph() {
    if (paragraph != "")
        print opening "\n" styled(paragraph)
    paragraph = ""
    opening = ".PP"
}

# A terminal is too narrow for the manual's tables, so each row becomes an item of a list.
function table_row(line,    cell, count, i) {
    count = split(replace(line, "\\|", "\001"), cell, / *\| */) - 1
    for (i = 2; i <= count; i++)
        cell[i] = replace(cell[i], "\001", "|")
    if (!table_rows++) {
        for (i = 2; i <= count; i++)
            column[i] = cell[i]
        if (count == 3 && column[3] !~ /^(Meaning|Does|)$/)
            print ".TP\n\\fI" styled(column[2]) "\\fR\n\\fI" styled(column[3]) "\\fR"
    } else if (table_rows > 2) {
        print ".TP\n\\&" styled(cell[2])
        for (i = 3; i <= count; i++)
            if (cell[i] != "")
                print (count > 3 && column[i] != "Meaning" ? styled(column[i]) ": " : "") styled(cell[i]) "\n.br"
    }
}

function markdown(line) {
    if (line !~ /^\|/)
        table_rows = 0
    if (line ~ /^ *```/) {
        end_paragraph()
        print (in_example = !in_example) ? ".PP\n.RS 4\n.EX" : ".EE\n.RE"
    } else if (in_example) {
        print literal(line)
    } else if (line ~ /^\|/) {
        end_paragraph()
        table_row(line)
    } else if (match(line, /^#+ /)) {
        end_paragraph()
        if (RLENGTH < 3)
            return
        print match(line, /^##+ /) && RLENGTH == 3 ? ".SH\n" literal(toupper(replace(substr(line, 4), "`", ""))) \
                                                   : ".SS\n" styled(substr(line, RLENGTH + 1))
    } else if (line ~ /^ *(-|[0-9]+\.) /) {
        end_paragraph()
        sub(/^ */, "", line)
        opening = line ~ /^-/ ? ".IP \\(bu 3" : ".IP " substr(line, 1, index(line, " ")) "4"
        paragraph = substr(line, index(line, " ") + 1)
    } else if (line == "") {
        end_paragraph()
    } else {
        sub(/^ */, "", line)
        paragraph = paragraph (paragraph == "" ? "" : " ") line
    }
}

function include_page(file, heading,    line, wanted, found) {
    wanted = heading == ""
    while ((getline line <(srcdir "/" file)) > 0) {
        if (heading != "" && line ~ /^## / && !in_example) {
            wanted = line == "## " heading
        } else if (wanted) {
            markdown(line)
            found = 1
        }
    }
    close(srcdir "/" file)
    if (!found)
        give_up("cannot find " file (heading == "" ? "" : ", section " heading))
    markdown("")
}

END { end_paragraph() }
