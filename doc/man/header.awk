# Sets a header as running text, for roff.awk: its comments as prose, and its declarations in bold, without
# the bodies of functions and macros.

function trimmed(text) {
    gsub(/[ \t]+/, " ", text)
    sub(/^ /, "", text)
    sub(/ $/, "", text)
    return text
}

# Sets `code` and `remark` from the next line, and from more lines while a comment or macro goes on.
function read_line(file,    line, more, at) {
    if ((getline line <file) <= 0)
        return 0
    if (line ~ /\\$/) {
        while ((getline more <file) > 0 && more ~ /\\$/) {}
        sub(/\\$/, "", line)
    }
    while (line ~ /\/\*/ && line !~ /\*\// && (getline more <file) > 0) {
        sub(/^ *\*( |$)/, "", more)
        line = line " " more
    }
    remark = ""
    if ((at = index(line, "/*"))) {
        remark = trimmed(substr(line, at + 2, index(line, "*/") - at - 2))
        line = substr(line, 1, at - 1) substr(line, index(line, "*/") + 2)
    }
    gsub(/TENON_EXPORT |TENON_PRINTF\([0-9, ]+\)|TENON_(BEGIN|END)_DECLS/, "", line)
    code = trimmed(line)
    return 1
}

function is_whole(declaration) {
    return gsub(/\(/, "(", declaration) == gsub(/\)/, ")", declaration) && declaration ~ /^#|[;,{]$|^static .*\)$/
}

function print_declaration(declaration, remarks, spaced) {
    print (spaced ? ".sp" : ".br") "\n.in +" (indent + 8) "n\n.ti -4n"
    print bold(declaration) (remarks == "" ? "" : " \\(em " styled(remarks)) "\n.in"
}

function declare_header(file,    comment, declaration, remarks, spaced, found) {
    end_paragraph()
    while (read_line(file)) {
        found = 1
        if (code ~ /^#(if|else|endif|include)|^#define( TENON_[A-Z]+_H| extern .*| })?$|^#define (__attribute__|TENON_PRINTF)/)
            continue
        # A few words that stand alone are a heading.
        if (comment != "" && code remark == "" && comment !~ /\./)
            print ".SS\n" styled(comment)
        else if (comment != "")
            print ".sp\n.in +" (indent ? indent + 2 : 0) "n\n" styled(comment) "\n.in"
        spaced = (spaced || code == "") && (comment == "" || code == "")
        comment = code == "" ? remark : ""
        if (code == "")
            continue
        if (code ~ /^}/) {
            if (declaration != "")
                print_declaration(declaration, remarks, 0)
            declaration = remarks = ""
            indent = 0
        }
        declaration = trimmed(declaration " " code)
        remarks = trimmed(remarks " " remark)
        if (!is_whole(declaration))
            continue
        if (declaration ~ /^static .*\)$/) {
            while ((getline code <file) > 0 && code != "}") {}
            declaration = declaration ";"
        }
        print_declaration(declaration, remarks, spaced)
        if (declaration ~ /\{$/)
            indent = 4
        declaration = remarks = ""
        spaced = 0
    }
    close(file)
    if (!found)
        give_up("cannot find " file)
}

BEGIN { indent = 0 }
