export { createFetchChat } from './fetch';
export { createChat } from './node';
export type { ChatOptions, ChatUser } from './options';
export type { ChatData } from './turn';
