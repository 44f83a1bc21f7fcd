// Plain defines can be shared by both languages.
#define GROUP_SIZE 64
