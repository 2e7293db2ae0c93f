<?xml version="1.0" encoding="utf-8"?>
<executable>
  <category>Developer Tools</category>
  <title>HMRF Level Set worker</title>
  <description><![CDATA[Computes in the background for the HMRF Level Set module and its Segment Editor effects. Use those instead.]]></description>
  <license>MIT</license>
  <contributor>The HMRFLevelSet contributors</contributor>
  <parameters>
    <label>Task</label>
    <description><![CDATA[What to compute]]></description>
    <directory>
      <name>folder</name>
      <label>Folder</label>
      <channel>input</channel>
      <index>0</index>
      <description><![CDATA[The folder that holds the request and receives the answer]]></description>
    </directory>
  </parameters>
</executable>
