# Files a message into the folder that mailfilter names, if that folder exists.
require ["fileinto", "mailbox", "variables"];

if header :matches "X-Mailfilter-Folder" "?*" {
    set "folder" "${0}";
    if string :is "${folder}" "INBOX" {
        stop;
    }

    # The header has "/" between levels, and the server may have ".". Sieve has no loops.
    set "dotted" "${folder}";
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }
    if string :matches "${dotted}" "*/*" { set "dotted" "${1}.${2}"; }

    if mailboxexists "${folder}" {
        fileinto "${folder}";
    } elsif mailboxexists "${dotted}" {
        fileinto "${dotted}";
    } elsif mailboxexists "INBOX/${folder}" {
        fileinto "INBOX/${folder}";
    } elsif mailboxexists "INBOX.${dotted}" {
        fileinto "INBOX.${dotted}";
    }
}
