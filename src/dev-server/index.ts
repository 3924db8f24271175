export { startDevServer, type DevServer, type DevServerOptions } from './start';
