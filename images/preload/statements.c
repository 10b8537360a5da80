/* Reads a script's own text, to tell whether it handles a failure that bash runs no trap of ours for.
 *
 * Such a failure comes before `&&`, inside `$(...)`, in a function whose call is tested, or after the script has set
 * its own ERR trap. This is no parser. A command that it cannot find in the text gets the benefit of the doubt.
 */
#include "shell.h"

#define LONGEST 4096
#define CONDITIONS " if elif while until ! "
/* After `&&`, these show that the command was a question or one of several tries. */
#define ANSWERS " break continue declare exit export local return "

static bool ends_with(const char *text, size_t length, const char *end) {
    while (length && text[length - 1] == ' ') length--;
    return length >= strlen(end) && !memcmp(text + length - strlen(end), end, strlen(end));
}

/* Copies the next statement onto one line, without its comments. It is empty at the end of the text. */
static void take_statement(Text *text, char line[static LONGEST]) {
    size_t length = 0;
    int depth = 0; /* of $( */
    for (char quote = 0; text->at < text->end; text->at++) {
        char letter = *text->at, before = length ? line[length - 1] : ' ';
        if (letter == '\\' && quote != '\'' && text->at + 1 < text->end) {
            if ((letter = *++text->at) == '\n') continue;
            if (length < LONGEST - 1) line[length++] = '\\';
        } else if (quote)
            quote = letter == quote ? 0 : quote;
        else if (letter == '\'' || letter == '"')
            quote = letter;
        else if (letter == '#' && before == ' ') {
            while (text->at + 1 < text->end && text->at[1] != '\n') text->at++;
            continue;
        } else if (letter == '(' || letter == ')')
            depth += letter == '(' ? depth || before == '$' : -!!depth;
        else if ((letter == ';' || letter == '\n') && !depth) {
            if (length && !ends_with(line, length, "&&") && !ends_with(line, length, "|")) break;
            letter = ' ';
        }
        if (letter == '\n' || letter == '\t') letter = ' ';
        if ((length || letter != ' ') && length < LONGEST - 1) line[length++] = letter;
    }
    line[length] = 0;
}

/* Where `command` ends, if it starts at `place`. Bash prints a command with spacing of its own. */
static const char *end_of(const char *command, const char *place) {
    for (; *command; command++) {
        if (strchr(" \t\n", *command)) continue;
        place += strspn(place, " ");
        if (*place++ != *command) return NULL;
    }
    place += strspn(place, " ");
    return strchr("&|)", *place) ? place : NULL;
}

static bool starts_with_one_of(const char *words, const char *text) {
    char word[16];
    text += strspn(text, " ({");
    snprintf(word, sizeof word, "%.*s", (int)strcspn(text, " )"), text);
    return *word && is_among(word, words);
}

bool is_assignment(const char *text) {
    text += strspn(text, " ({");
    return memchr(text, '=', strcspn(text, " "));
}

/* `python -c 'import apex' && echo found` only looks at the machine, and so does a program that is missing. */
static bool is_probe(const char *line, Ending crash) {
    return !names_script(line) &&
           (crash.code == NOT_FOUND || strstr(line, " -c ") || strstr(line, " -e ") || strstr(line, " --version"));
}

static bool is_handled(const char *line, const char *start, const char *end, const char *next) {
    for (const char *word = line; word < start; word += strcspn(word, " ") + 1)
        if (starts_with_one_of(CONDITIONS, word)) return true;
    if (strstr(end, "||")) return true;
    if (!strncmp(end, "&&", 2) && (starts_with_one_of(ANSWERS, end + 2) || is_assignment(end + 2))) return true;
    return *next == '}' /* which leaves it to the function's caller */ || handles_exit_code(next);
}

bool handles_exit_code(const char *next) {
    bool has_code = strstr(next, "$?") || strstr(next, "PIPESTATUS");
    return !strncmp(next, "set -e", 6) ||
           (has_code && (is_assignment(next) || starts_with_one_of(" [ [[ test case if local export declare return ", next) ||
                         !strncmp(next, "((", 2)));
}

static bool is_word_start(const char *line, const char *start) { return start == line || strchr(" (|&)", start[-1]); }

/* Bash runs no trap in a function whose call comes before `&&` or `||`, or after `if`. */
static bool callers_drop_failure(Text script, const char *function, bool is_returned) {
    char line[LONGEST], next[LONGEST];
    bool drops = false;
    for (take_statement(&script, next); *next;) {
        strcpy(line, next);
        take_statement(&script, next);
        for (const char *start = line; (start = strstr(start, function)); start++) {
            const char *end = start + strlen(function);
            bool is_definition = end[strspn(end, " ")] == '(' || ends_with(line, start - line, "function");
            if (!is_word_start(line, start) || !strchr(" &|)", *end) || is_definition) continue;
            const char *and = strstr(end, "&&"), *or = strstr(end, "||");
            bool is_tested = is_handled(line, start, and ?: end, next);
            if (is_returned ? is_tested : or && starts_with_one_of(" true : ", or + 2)) return false;
            drops |= and || or || is_tested;
        }
    }
    return drops;
}

/* Where the `&&` is that follows a command, or the block that the command ends. */
static const char *chain_after(const char *end, const char *next) {
    if (!*end && starts_with_one_of(" } done fi ", next)) return strstr(next, "&&");
    end += strspn(end, ") ");
    return strncmp(end, "&&", 2) ? NULL : end;
}

/* Whether the block that has just ended was a condition, or the next statement looks at its exit code. */
static bool next_handles(Text rest) {
    char next[LONGEST];
    take_statement(&rest, next);
    return starts_with_one_of(" then do } ", next) || handles_exit_code(next);
}

bool loops_over_output(Text script, Ending crash) {
    char line[LONGEST];
    for (take_statement(&script, line); *line; take_statement(&script, line)) {
        const char *loop = strstr(line, "for "), *words = loop && is_word_start(line, loop) ? strpbrk(loop, "(`") : NULL;
        if (words && !starts_with_one_of(" echo printf ", line) && strstr(words, crash.name) && names_script(words) &&
            !strstr(words, "||"))
            return true;
    }
    return false;
}

bool drops_failure(Text script, const char *command, const char *function, Ending crash, Fate fate) {
    char line[LONGEST], next[LONGEST];
    const Text whole = script;
    bool is_found = false;
    for (take_statement(&script, next); *next && *command;) {
        strcpy(line, next);
        take_statement(&script, next);
        for (const char *start = line, *end; *start; start++) {
            if (*start != *command || !is_word_start(line, start) || !(end = end_of(command, start))) continue;
            const char *chain = chain_after(end, next);
            bool ends_block = starts_with_one_of(" } done fi else elif esac return exit ", next) || *next == ')';
            if (is_probe(line, crash)) return false;
            if (chain && !*end) {
                if (is_handled(line, start, chain, "") || next_handles(script)) return false;
            } else if (function && !chain && fate != DISCARDED && callers_drop_failure(whole, function, ends_block)) {
                if (is_handled(line, start, end, ends_block ? "" : next)) return false;
            } else if ((fate == TRAPPED && !chain) || is_handled(line, start, end, fate == DISCARDED ? "" : next))
                return false;
            is_found = true;
        }
    }
    return is_found;
}
