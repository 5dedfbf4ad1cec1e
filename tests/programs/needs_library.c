/* Built with -DLIBRARY it is a library, and otherwise a program that needs that library. */
#ifdef LIBRARY
int needed(void) { return 0; }
#else
int needed(void);
int main(void) { return needed(); }
#endif
