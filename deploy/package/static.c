// Linked into the static binary, to mend two things that glibc gets wrong without a dynamic loader.
#include <nss.h>
#include <string.h>
#include <sys/random.h>

#if !__GLIBC_PREREQ(2, 34)
#error "Build on glibc 2.34 or later, as in Debian 12 or Ubuntu 22.04: older ones have no source of names built in."
#endif

// For a host's or a user's name, glibc loads the plug-ins that /etc/nsswitch.conf lists. Those belong to the host's own
// glibc, and can crash a static one of another version. tollhook has a resolver of its own, but the config's check for
// loops and the PostgreSQL driver still ask glibc. So this confines it to the sources that are built in.
__attribute__((constructor)) static void use_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}

// The crate getrandom finds the C function of that name with dlsym, which finds nothing in a static binary. It then waits
// for /dev/random, which can take minutes on a quiet virtual machine. The linker's --wrap sends calls to dlsym here.
void *__wrap_dlsym(__attribute__((unused)) void *library, const char *name) {
    return strcmp(name, "getrandom") == 0 ? (void *)getrandom : NULL;
}
